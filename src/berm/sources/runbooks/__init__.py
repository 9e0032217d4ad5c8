"""Reads day-2 plans: KUDO packages, and the plans file that can sit beside any other source."""
