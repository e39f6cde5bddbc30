"""Naming the species of bat passes."""
