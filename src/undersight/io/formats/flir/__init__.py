"""FLIR's FFF container, which radiometric JPEG, SEQ and CSQ files share."""
