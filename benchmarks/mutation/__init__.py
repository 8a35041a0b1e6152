"""The mutation score: how many planted faults a check finds, and how many false alarms it raises.

A source of cases is a function that yields `Case`s. A new format adds one to `SOURCES` in
`scoring.py`.
"""
