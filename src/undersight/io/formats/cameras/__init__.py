"""The binary formats of thermal cameras, other than FLIR's FFF container."""
