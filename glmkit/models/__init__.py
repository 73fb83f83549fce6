"""The functions that users call and the fits that they get: thin layers over the rest."""
