"""Honest and faulty kernels that test the judge. They share no code with it."""
