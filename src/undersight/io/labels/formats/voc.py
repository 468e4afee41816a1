"""Pascal VOC XML, one file per image, as LabelImg, MakeSense and CVAT write it.

Corners are read as zero-based, as those tools and torchvision do.
"""

from dataclasses import replace
from xml.etree import ElementTree

from undersight.io.labels import shapes
from undersight.io.labels.contract import (
    EncodedFiles,
    ImageRecord,
    ParsedLabels,
    make_label_path,
    parse_class_name,
    parse_size,
)
from undersight.io.labels.dataset_file import DatasetFile
from undersight.io.labels.inventory import Inventory
from undersight.io.labels.types import Labels, Shape

FILE_NAME, HAS_OUTLINES = None, False

_CORNER_TAGS = ("xmin", "ymin", "xmax", "ymax")


def is_label_file(file: DatasetFile, inventory: Inventory) -> bool:
    return file.suffix == ".xml" and ("<annotation>" in file.head or "<annotation " in file.head)


def parse_file(file: DatasetFile, inventory: Inventory, parsed: ParsedLabels) -> None:
    content = file.read_bytes().lstrip()
    # Entities can refer to other files or exhaust memory. Removing zero bytes covers UTF-16.
    if b"<!ENTITY" in content.replace(b"\0", b""):
        raise ValueError("XML entities are not allowed; remove the DOCTYPE")
    try:
        root = ElementTree.fromstring(content)
    except ElementTree.ParseError as error:
        raise ValueError(error) from None
    size = parse_size(*(root.findtext(f"size/{tag}", "").strip() for tag in ("height", "width")))
    objects = [_parse_object(element) for element in root.iterfind("object")]
    parsed.records.append(ImageRecord(file, root.findtext("filename", "").strip(), objects, size))


def _parse_object(element: ElementTree.Element) -> Shape:
    values = {child.tag: child.text or "" for child in element.iterfind("bndbox/*")}
    corners = [values[tag].replace(",", ".") for tag in _CORNER_TAGS]
    degrees = float(element.findtext("attributes/attribute[name='rotation']/value") or 0)  # CVAT's
    shape = shapes.make_rotated_box(parse_class_name(element.findtext("name")), corners, degrees)
    is_difficult = element.findtext("difficult", "").strip() == "1"
    return replace(shape, crowd=True) if is_difficult else shape


def encode_labels(labels: Labels) -> EncodedFiles:
    for image in labels.images:
        root = ElementTree.Element("annotation")
        rows, columns = image.size or (0, 0)
        _add_children(root, filename=image.path.name)
        _add_children(ElementTree.SubElement(root, "size"), width=columns, height=rows, depth=3)
        for shape in image.shapes:
            element = ElementTree.SubElement(root, "object")
            _add_children(element, name=shape.label, truncated=0, difficult=int(shape.crowd))
            corners = zip(_CORNER_TAGS, map(shapes.round_coordinates, shape.box), strict=True)
            _add_children(ElementTree.SubElement(element, "bndbox"), **dict(corners))
        ElementTree.indent(root)
        yield (
            make_label_path(image.path, "annotations", ".xml"),
            ElementTree.tostring(root, "utf-8"),
        )


def _add_children(parent: ElementTree.Element, **children: object) -> None:
    for tag, value in children.items():
        ElementTree.SubElement(parent, tag).text = str(value)
