"""The per-pixel outputs of the detector network."""

CLASSES = ("sound", "subsurface", "surface", "structure", "surface mark", "background")
SOUND, SUBSURFACE, SURFACE, STRUCTURE, SURFACE_MARK, BACKGROUND = range(len(CLASSES))
NON_DEFECT_LABELS = (CLASSES[STRUCTURE], CLASSES[SURFACE_MARK])
# The channels after the class logits. LOG_TIME is the logarithm of the first interface's
# characteristic time over the recording's duration, and LOG_SCALE that of its Laplace error.
BOUNDARY, TRANSMISSION, LOG_TIME, LOG_SCALE = range(len(CLASSES), len(CLASSES) + 4)
MAX_RELATIVE_TIME = 1.7  # the target for an interface that the heat has not reached
