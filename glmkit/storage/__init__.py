"""Saved fits: the file, and the schema of plain facts that docs/saving.md describes.

Every later release must read what this one writes. So no key is renamed or given another meaning,
and when a class changes it is the reader here that adapts.
"""
