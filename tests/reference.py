"""Slow, plain versions of the kernels, layouts and orders, written from the docs."""

import heapq
import struct

IGNORED = -100
MASK = 2**64 - 1


def stream(documents, width, stride, tail):
    """Each row as a list of pieces, each piece a document's number and some of its tokens."""
    flat = [(number, id) for number, document in enumerate(documents) for id in document]
    starts = list(range(0, len(flat) - width + 1, stride))
    covered = starts[-1] + width if starts else 0
    if tail == "pad" and covered < len(flat) and len(starts) * stride < len(flat):
        starts.append(len(starts) * stride)
    rows = []
    for start in starts:
        pieces = {}
        for number, id in flat[start : start + width]:
            pieces.setdefault(number, []).append(id)
        rows.append(list(pieces.items()))
    return rows


def _kept(pieces, overflow):
    if len(pieces) <= 1 or overflow == "split":
        return pieces
    return {"truncate": pieces[:1], "drop": []}[overflow]


def padded(documents, width, overflow, bos, eos):
    before, after = [bos] * (bos is not None), [eos] * (eos is not None)
    room, rows = width - len(before + after), []
    for number, document in enumerate(documents):
        text = document[len(before) : len(document) - len(after)]
        pieces = [
            before + text[at : at + room] for at in range(0, max(len(text), bool(document)), room)
        ]
        if pieces:
            pieces[-1] = pieces[-1] + after
        rows += [[(number, piece)] for piece in _kept(pieces, overflow)]
    return rows


def best_fit(documents, width, overflow):
    pieces = [
        (number, piece)
        for number, document in enumerate(documents)
        for piece in _kept(
            [document[at : at + width] for at in range(0, len(document), width)], overflow
        )
    ]
    rows, room, touched = [], [], []
    for turn, (number, piece) in enumerate(sorted(pieces, key=lambda each: -len(each[1]))):
        fitting = [row for row in range(len(rows)) if room[row] >= len(piece)]
        row = min(fitting, key=lambda row: (room[row], -touched[row]), default=len(rows))
        if row == len(rows):
            rows, room, touched = [*rows, []], [*room, width], [*touched, 0]
        rows[row].append((number, piece))
        room[row] -= len(piece)
        touched[row] = turn
    return rows


def batch(rows, seq_len, shift, isolate, pad):
    width = seq_len + shift
    fields = {
        name: []
        for name in ("input_ids", "targets", "position_ids", "attention_mask", "segment_ids")
    }
    for pieces in rows:
        # Each place's id, piece, position in the piece, and whether it is a real token.
        places = [
            (id, number, at, 1)
            for number, (_, piece) in enumerate(pieces)
            for at, id in enumerate(piece)
        ]
        places += [(pad, len(pieces), at, 0) for at in range(width - len(places))]
        targets = [
            id if real and not (isolate and at == 0) else IGNORED for id, _, at, real in places
        ]
        fields["targets"].append(targets[shift:])
        fields["input_ids"].append([place[0] for place in places[:seq_len]])
        fields["segment_ids"].append([place[1] * isolate for place in places[:seq_len]])
        fields["position_ids"].append(
            [place[2] for place in places[:seq_len]] if isolate else list(range(seq_len))
        )
        fields["attention_mask"].append([place[3] for place in places[:seq_len]])
    positions = [position for row in fields["position_ids"] for position in row]
    fields["cu_seqlens"] = [at for at, position in enumerate(positions) if position == 0] + [
        len(positions)
    ]
    fields["max_seqlen"] = max(positions) + 1
    fields["num_targets"] = sum(target != IGNORED for row in fields["targets"] for target in row)
    fields["targets" if shift else "labels"] = fields.pop("targets")
    return fields


def first_fault(rows, vocab_size, bos, pad):
    for number, row in enumerate(rows):
        for column, id in enumerate(row):
            after_padding = pad not in (None, bos) and pad in row[:column] and id != pad
            if (column == 0 and bos not in (None, id)) or not 0 <= id < vocab_size or after_padding:
                return number, column
    return None


def derive(key, value):
    mixed = (key + (value + 1) * 0x9E3779B97F4A7C15) & MASK
    mixed = (mixed ^ mixed >> 30) * 0xBF58476D1CE4E5B9 & MASK
    mixed = (mixed ^ mixed >> 27) * 0x94D049BB133111EB & MASK
    return mixed ^ mixed >> 31


def permute(length, key, value):
    bits = max((length - 1).bit_length(), 8)
    while True:
        high_bits, low_bits = bits // 2, bits - bits // 2
        for round in range(8):
            high, low = divmod(value, 2**low_bits)
            value = low * 2**high_bits + (high ^ derive(derive(key, round), low)) % 2**high_bits
            high_bits, low_bits = low_bits, high_bits
        if value < length:
            return value


def shuffled(length, words, block=None, window=None):
    key = 0
    for word in words:
        key = derive(key, word)
    if block is None or block >= length:
        return [permute(length, key, position) for position in range(length)]
    whole = length // block
    runs = [permute(whole, key, turn) for turn in range(whole)]

    def rows_of(run):
        size = min(block, length - run * block)
        return [run * block + permute(size, derive(key, 9 + run), at) for at in range(size)]

    if window is None:
        runs.insert(derive(key, 8) % (whole + 1), whole)
        return [row for run in runs for row in rows_of(run)]
    order = []
    for first in range(0, whole, window):
        open_runs = [rows_of(run) for run in runs[first : first + window]]
        for at in range(block):
            order += [rows[at] for rows in open_runs]
    return order + rows_of(whole)


def schedule(weights, length):
    """The member of each position."""
    trees = [(weight, number, number) for number, weight in enumerate(weights)]
    heapq.heapify(trees)
    for number in range(len(weights), 2 * len(weights) - 1):
        left, right = heapq.heappop(trees), heapq.heappop(trees)
        heapq.heappush(trees, (left[0] + right[0], number, (left, right)))

    def members(tree):
        whole, _, content = tree
        if isinstance(content, int):
            while True:
                yield content
        sides, sent_left, count = [members(side) for side in content], 0, 0
        while True:
            count += 1
            goes_left = (count * content[0][0] + whole // 2) // whole > sent_left
            sent_left += goes_left
            yield next(sides[not goes_left])

    drawn = members(trees[0])
    return [next(drawn) for _ in range(length)]


class Source:
    """The rows that a member of a mixture gives, each as its part's documents and its number."""

    def __init__(self, seed, number, documents, rows, block=None, window=None):
        self.seed, self.number, self.block, self.window = seed, number, block, window
        self.documents, self.rows = documents, rows
        self.passes, self.has_served = 0, False
        self.left = self._part(0, range(documents), rows)

    def _part(self, part, documents, rows):
        words = [self.seed, self.passes, self.number, *([part] if part else [])]
        if not part:
            self.parts = []
        self.parts.append(documents)
        return [(documents, row) for row in shuffled(rows, words, self.block, self.window)]

    def draw(self):
        if not self.left:
            self.passes += 1
            self.left = self._part(0, range(self.documents), self.rows)
        self.has_served = True
        return self.left.pop(0)

    def append(self, documents, rows_apart, rows):
        added, self.documents, self.rows = range(self.documents, documents), documents, rows
        if not self.has_served:
            self.left = self._part(0, range(documents), rows)
            return
        left = self.left + self._part(len(self.parts), added, rows_apart)
        by_part = [[row for row in left if row[0] == part] for part in self.parts]
        self.left = [by_part[part].pop(0) for part in schedule(list(map(len, by_part)), len(left))]


_IV = (
    0x6A09E667,
    0xBB67AE85,
    0x3C6EF372,
    0xA54FF53A,
    0x510E527F,
    0x9B05688C,
    0x1F83D9AB,
    0x5BE0CD19,
)
_NEXT_ORDER = (2, 6, 3, 10, 7, 0, 4, 13, 1, 11, 12, 5, 9, 14, 15, 8)
_COLUMNS = [(lane, 4 + lane, 8 + lane, 12 + lane) for lane in range(4)]
_DIAGONALS = [(0, 5, 10, 15), (1, 6, 11, 12), (2, 7, 8, 13), (3, 4, 9, 14)]
_CHUNK_START, _CHUNK_END, _PARENT, _ROOT = 1, 2, 4, 8


def _compress(chain, block, counter, flags):
    state = [*chain, *_IV[:4], counter % 2**32, counter >> 32, len(block), flags]
    words = struct.unpack("<16I", block.ljust(64, b"\0"))

    def turn(place, other, bits):
        mixed = state[place] ^ state[other]
        state[place] = (mixed >> bits | mixed << 32 - bits) % 2**32

    for _ in range(7):
        for number, (a, b, c, d) in enumerate(_COLUMNS + _DIAGONALS):
            for word, (first, second) in zip(words[2 * number :], [(16, 12), (8, 7)], strict=False):
                state[a] = (state[a] + state[b] + word) % 2**32
                turn(d, a, first)
                state[c] = (state[c] + state[d]) % 2**32
                turn(b, c, second)
        words = [words[place] for place in _NEXT_ORDER]
    return [state[lane] ^ state[lane + 8] for lane in range(8)]


def blake3_subtree(data, offset=0, is_root=True):
    """The hash of the part of a BLAKE3 tree over `data`, which lies at `offset` of its file."""
    root = _ROOT if is_root else 0
    if len(data) > 1024:
        left = 1 << (len(data) - 1).bit_length() - 1
        children = blake3_subtree(data[:left], offset, False)
        children += blake3_subtree(data[left:], offset + left, False)
        return struct.pack("<8I", *_compress(_IV, children, 0, _PARENT | root))
    chain = _IV
    for start in range(0, len(data) or 1, 64):
        flags = _CHUNK_START if start == 0 else 0
        if start + 64 >= len(data):
            flags |= _CHUNK_END | root
        chain = _compress(chain, data[start : start + 64], offset // 1024, flags)
    return struct.pack("<8I", *chain)
