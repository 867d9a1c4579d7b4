"""Settings files whose values know where they stand, so that a mistake can name its file, line and key."""

from ferrule.support.yaml_file.entry import Entry as Entry
from ferrule.support.yaml_file.entry import Source as Source
from ferrule.support.yaml_file.entry import VariableError as VariableError
from ferrule.support.yaml_file.entry import closest as closest
from ferrule.support.yaml_file.entry import fold as fold
from ferrule.support.yaml_file.entry import suggestion as suggestion
from ferrule.support.yaml_file.reading import parse as parse
from ferrule.support.yaml_file.reading import read as read
from ferrule.support.yaml_file.reading import read_text as read_text
from ferrule.support.yaml_file.reading import variable as variable
