"""Observe, record, decide, act.

`loop` runs on the caller's thread and is the only writer of a run's state. A `driver` thread for each host
does all that can block, and reports through `messages`. `collecting` brings an attempt's files here.
"""
