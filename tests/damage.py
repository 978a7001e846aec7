"""Seeded damage to files: what a full disk, a crash or a bad copy leaves."""

import random

HARMS = ("cut", "zeroed", "flipped")


def harmed(content, harm, rng):
    """Bytes that differ from `content`, which must hold one that is not zero."""
    assert any(content), "zeroing cannot change these bytes"
    while True:
        # Half of the damage is near an end, where the formats keep their headers and tables.
        at = rng.choice([rng.randrange(len(content)), rng.randrange(-64, 64) % len(content)])
        end = min(at + rng.choice([1, 8, 4096]), len(content))
        result = {
            "cut": content[:at],
            "zeroed": content[:at] + bytes(end - at) + content[end:],
            "flipped": content[:at]
            + bytes([content[at] ^ 1 << rng.randrange(8)])
            + content[at + 1 :],
        }[harm]
        if result != content:
            return result


def trials(path, count):
    """Damage the file in a new way for each turn of a loop, and put it back at the end."""
    sound, rng = path.read_bytes(), random.Random(0)
    for number in range(count):
        path.write_bytes(harmed(sound, HARMS[number % len(HARMS)], rng))
        yield number
    path.write_bytes(sound)


def harm_files(files, rng):
    """Damage each file that holds more than zeros, and return how many that was."""
    files = [file for file in sorted(files) if file.is_file() and any(file.read_bytes())]
    for file in files:
        file.write_bytes(harmed(file.read_bytes(), rng.choice(HARMS), rng))
    return len(files)
