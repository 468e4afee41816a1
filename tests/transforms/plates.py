"""Small analytic recordings, and a way to compare maps up to sign and scale."""

import numpy as np

SHAPE = (24, 30)


def compute_plate_rise(times, diffusion_time):
    """An insulated plate after a flash; ``diffusion_time`` is thickness² / diffusivity."""
    reflections = sum(np.exp(-(n**2) * diffusion_time / times) for n in range(1, 30))
    return (1 + 2 * reflections) / np.sqrt(times)


def simulate_plate(count=60, uneven=False, noise=0.01):
    """Rise, times and labels of an unevenly lit plate with a shallow and a deep void."""
    rng = np.random.default_rng(0)
    times = np.cumsum(rng.uniform(0.3, 1.7, count) if uneven else np.ones(count)) * 10 / count
    labels = np.zeros(SHAPE, np.uint8)
    labels[4:9, 4:10], labels[14:20, 18:24] = 1, 2
    curves = compute_plate_rise(times[:, None], np.array([60, 2, 9]))
    lamp = np.linspace(4, 5, SHAPE[1]) * np.linspace(1, 1.1, SHAPE[0])[:, None]
    return rng.normal(curves[:, labels] * lamp, noise), times, labels


def flatten_images(images):
    return np.asarray(images, float).reshape(len(images), -1)


def compute_cosines(actual, expected):
    actual, expected = flatten_images(actual)[: len(expected)], flatten_images(expected)
    return abs(np.vecdot(actual, expected)) / np.sqrt(
        np.vecdot(actual, actual) * np.vecdot(expected, expected)
    )
