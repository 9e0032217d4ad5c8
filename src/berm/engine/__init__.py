"""Evaluates, plans, applies, undoes and recovers. It sees providers and stores only through their protocols."""
