import json
from pathlib import Path

from torchlint.app.settings.keys import read_layer

MANIFEST = json.loads((Path(__file__).parents[3] / "editors/vscode/package.json").read_text("utf-8"))
EXAMPLES = {"array": ["TL103"], "object": {"a": ["TL103"]}, "boolean": True, "number": 1e-6, "string": "a"}


def test_the_server_takes_each_setting_that_the_extension_offers():
    offered = dict(MANIFEST["contributes"]["configuration"]["properties"])
    del offered["torchlint.path"]
    assert offered
    for name, schema in offered.items():
        assert schema["default"] is None, "any other default would override the settings file"
        key = name.removeprefix("torchlint.")
        for value in schema["enum"][1:] if "enum" in schema else [EXAMPLES[schema["type"][0]]]:
            assert read_layer({key: value}, Path(), name).values == {key: value}
