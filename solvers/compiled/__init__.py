"""The hot loops, in Numba. Importing a module here loads Numba; its first call ever compiles it.

Numba notices an edit only in a kernel's own file, so each file holds all its helpers. Every call
does a bounded amount of work and returns to Python, which is what lets Ctrl-C through.
"""
