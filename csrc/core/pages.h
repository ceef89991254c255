#pragma once

#include "core/context.h"

namespace fastelm {

// Has the system map fresh memory, by writing a zero to each page.
void map_pages(Context& context, char* memory, Index bytes);

}  // namespace fastelm
