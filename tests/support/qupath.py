"""The requests of MONAI Label's QuPath plugin, replayed as its Java source makes them."""

import io
import json
from xml.etree import ElementTree

import numpy as np
from PIL import Image
from shapely import Polygon

BOUNDARY = "190283746501928374650"


def annotations_xml(shapes, bbox=(0, 0, 0, 0)):
    """From each shape's class, QuPath's name for its form, and its points on the slide."""
    root = ElementTree.Element("ASAP_Annotations")
    place = dict(zip("XYWH", map(str, bbox), strict=True))
    listed = ElementTree.SubElement(root, "Annotations", place, Name="", Description="")
    for name, form, points in shapes:
        shape = ElementTree.SubElement(listed, "Annotation", Name=name, Type=form, PartOfGroup=name)
        coordinates = ElementTree.SubElement(shape, "Coordinates")
        for order, (x, y) in enumerate(points):
            at = {"Order": order, "X": int(x) - bbox[0], "Y": int(y) - bbox[1]}
            ElementTree.SubElement(coordinates, "Coordinate", {k: str(v) for k, v in at.items()})
    return ElementTree.tostring(root, "UTF-8", xml_declaration=True)


class QuPath:
    """The plugin, with one image open. It treats any status but 200 as a failure."""

    def __init__(self, http, name, image):
        self.http, self.name, self.image = http, name, image
        self.objects = []
        """The class and polygon of each annotation."""

    def exists(self):
        return self.http.head("/datastore/image", params={"image": self.name}).status_code == 200

    def infer(self, model, bbox):
        labels = self.http.get("/info/").json()["models"][model]["labels"]
        clicks = {"foreground": [], "background": [], "max_workers": 1}
        asked = {"level": 0, "location": bbox[:2], "size": bbox[2:], "tile_size": [1024, 1024]}
        asked |= {"min_poly_area": 30, "params": clicks}
        if self.exists():
            offset, query = (0, 0), {"output": "asap", "image": self.name}
            reply = self.http.post(f"/infer/wsi/{model}", params=query, content=json.dumps(asked))
        else:
            offset, wsi = bbox[:2], json.dumps(asked | {"location": [0, 0], "size": [0, 0]})
            file = "file", "patch123.png", self.patch(bbox)
            reply = self._form("POST", f"/infer/wsi_v2/{model}", {"output": "asap"}, file, wsi=wsi)
        if reply.status_code == 200:
            for shape in ElementTree.fromstring(reply.content).iter("Annotation"):
                assert shape.get("Name") in labels and int(shape.get("Color")[1:], 16)
                for coordinates in shape:
                    points = [
                        (float(point.get("X")), float(point.get("Y"))) for point in coordinates
                    ]
                    self.objects.append((shape.get("Name"), Polygon(np.add(points, offset))))
        return reply

    def next_sample(self, patch_size=None, strategy="varied"):
        asked = {"image": "", "patch_size": [1024, 1024], "image_size": [0, 0]}
        if patch_size:
            size = self.image.dimensions
            asked = {"image": self.name, "patch_size": patch_size, "image_size": size}
        return self.http.post(f"/activelearning/{strategy}", content=json.dumps(asked))

    def submit_whole(self):
        return self._label(self.name, self.objects, (0, 0, 0, 0))

    def submit_patch(self, bbox, ending=""):
        left, top, width, height = bbox
        name = f"{self.name}-patch-{left}_{top}_{width}_{height}{ending}"
        file = "file", "patch456.png", self.patch(bbox)
        reply = self._form("PUT", "/datastore/image", {"image": name}, file, params="{}")
        if reply.status_code != 200:
            return reply
        inside = [
            (kind, outline)
            for kind, outline in self.objects
            if 0 <= outline.centroid.x - left < width and 0 <= outline.centroid.y - top < height
        ]
        return self._label(reply.json()["image"], inside, bbox)

    def patch(self, bbox):
        pixels = np.asarray(self.image.read_region(bbox[:2], 0, bbox[2:]))[..., :3]
        Image.fromarray(pixels).save(content := io.BytesIO(), "PNG", compress_level=1)
        return content.getvalue()

    def _label(self, image, objects, bbox):
        shapes = [(kind, "Polygon", outline.exterior.coords[:-1]) for kind, outline in objects]
        file = "label", f"{self.name}789.xml", annotations_xml(shapes, bbox)
        return self._form("PUT", "/datastore/label", {"image": image}, file, params="{}")

    def _form(self, method, path, query, file, **fields):
        """The file comes first, and no line break follows the last boundary."""
        start = f"--{BOUNDARY}\r\nContent-Disposition: form-data; name="
        body = f'{start}"{file[0]}"; filename="{file[1]}"\r\nContent-Type: null\r\n\r\n'.encode()
        rest = "".join(f'{start}"{name}"\r\n\r\n{text}\r\n' for name, text in fields.items())
        body += file[2] + f"\r\n{rest}--{BOUNDARY}--".encode()
        headers = {"Content-Type": f"multipart/form-data; boundary={BOUNDARY}"}
        return self.http.request(method, path, params=query, content=body, headers=headers)
