"""Write a reviewed result of any job as GeoJSON, DXF or DICONDE."""
