"""The training rows seen through a feature map, the sums over them, and the validation rows."""
