"""Targets: tables and figures as declarations of cells plus a layout."""
