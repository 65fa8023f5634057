"""The tests. This file lets `tests.support` win over any installed package named `tests`."""
