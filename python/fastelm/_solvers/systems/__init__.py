"""The ridge problem as symmetric linear systems, which the routes factor or iterate on."""
