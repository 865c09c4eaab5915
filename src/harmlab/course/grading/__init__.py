"""Grading a class with nbgrader: take the files in, mend them, run them, and write the marks out."""
