"""Packs circles by gradient ascent on their radii, against a growing penalty on overlap."""

import numpy as np

# EVOLVE-BLOCK-START
STEPS = 150  # tune: 50 .. 4000
STEP_SIZE = 0.001
STEP_DECAY = 0.5  # tune: 0.001 .. 1
FIRST_PENALTY = 20.0
LAST_PENALTY = 60.0  # tune: 20 .. 20000
JITTER = 0.01  # tune: 0.001 .. 0.3


def arrange(count):
    side = int(np.ceil(np.sqrt(count)))
    cells = np.array([(index % side, index // side) for index in range(count)])
    centres = (cells + 0.5) / side + JITTER * np.random.default_rng(0).normal(size=(count, 2))
    state = np.column_stack([centres, np.full(count, 0.5 / side)])
    mean, square = np.zeros_like(state), np.zeros_like(state)
    for step in range(STEPS):
        done = step / STEPS
        slope = gradient(state, FIRST_PENALTY * (LAST_PENALTY / FIRST_PENALTY) ** done)
        mean += 0.1 * (slope - mean)
        square += 0.01 * (slope**2 - square)
        state += STEP_SIZE * STEP_DECAY**done * mean / (np.sqrt(square) + 1e-9)
    return state[:, :2], state[:, 2]


# EVOLVE-BLOCK-END


def distances(centres):
    offsets = centres[:, None] - centres[None]
    lengths = np.linalg.norm(offsets, axis=2)
    np.fill_diagonal(lengths, np.inf)
    return offsets, np.maximum(lengths, 1e-12)


def gradient(state, penalty):
    centres, radii = state[:, :2], state[:, 2]
    offsets, lengths = distances(centres)
    overlap = np.maximum(radii[:, None] + radii[None] - lengths, 0)
    low = np.maximum(radii[:, None] - centres, 0)
    high = np.maximum(radii[:, None] + centres - 1, 0)
    push = ((overlap / lengths)[:, :, None] * offsets).sum(axis=1) + low - high
    squeeze = overlap.sum(axis=1) + (low + high).sum(axis=1)
    return np.column_stack([penalty * push, 1 - penalty * squeeze])


def pack(count):
    """Centres and radii, with each circle shrunk until it overlaps nothing."""
    centres, radii = arrange(count)
    centres, radii = np.clip(centres, 1e-6, 1 - 1e-6), np.maximum(radii, 1e-6)
    radii = np.minimum(radii, np.minimum(centres, 1 - centres).min(axis=1))
    room = (distances(centres)[1] / (radii[:, None] + radii[None])).min(axis=1)
    return centres, radii * np.minimum(room, 1) * (1 - 1e-12)
