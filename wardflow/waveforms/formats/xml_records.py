"""An XML file's root element says which maker's ECG it is."""

from wardflow.core.manifest import Source
from wardflow.waveforms.formats import aecg, muse, philips
from wardflow.waveforms.formats.document import MAX_XML_BYTES, parse
from wardflow.waveforms.recording import Recording, Select, Unusable, read_file

_READERS = {"restingecg": muse.read, "annotatedecg": aecg.read, "restingecgdata": philips.read}


def read(source: Source, name: str, select: Select) -> Recording:
    root = parse(read_file(source, name, "XML file", MAX_XML_BYTES))
    if root.tag not in _READERS:
        raise Unusable("the XML is not GE MUSE, HL7 aECG or Philips XML")
    return _READERS[root.tag](root, select)
