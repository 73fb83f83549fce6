"""One module for each Python tool, and tasks.R for R's.

A task is a function of the data and the model that yields each Way the tool can do it. What it
does before yielding is set-up and is not timed.
"""
