"""From a PACS export to a manifest. Nothing here imports torch or MONAI, so that `index` starts at once."""

from .archive import Archive, Study
from .chest import ChestSeries
from .choice import Choice, Chooser
from .folder import FolderArchive
from .phases import DynamicPhases
from .sources import chooser_of, is_address, open_archive
from .views import RadiographViews
from .web import WebArchive, pacs_session
