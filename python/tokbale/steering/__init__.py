"""The order of a run across changes, and the history that a loader's state keeps of them.

Read it in this order:

- `history`: what a state keeps, and the words that the rest uses. `legs`: the data in those words.
- `grid`: an epoch's steps. `replay`: where each source stands. Both need only a history.
- `course`: data and history together, which is what a loader serves from.
- `states`: saving and loading. Over other data it calls `continuing`, `matching` and `news`.
"""
