"""From sources to a bale: options, the plan, its executors, and the output folder.

`api.pack` checks the options and makes a `Plan`. `run.Packer` decides what earlier work stands,
has an executor do the rest, and turns the receipts into a bale through `writer`.

The words that these modules share:

segment  A source, or a run of its lines or row groups.
unit     The segments that are packed together. Units do not depend on threads or machines.
part     As much of a unit as is written at once. A resumed pack goes on from the last whole one.
receipt  What a finished part has read, dropped and written.
survey   A part that is encoded, but whose documents are yet to be chosen by dedup or a limit.
keys     The hashes by which later documents are known as repeats.
stamp    A cheap sign, such as a time or an ETag, that vouches for a source's being unchanged.
"""
