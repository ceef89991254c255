"""Draws the weights of neurons and filters from a sample of the training rows."""
