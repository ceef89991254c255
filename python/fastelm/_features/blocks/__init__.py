"""The kinds of feature block. Each draws, encodes, saves and exports itself."""
