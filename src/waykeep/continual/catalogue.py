"""The methods, by name."""

from waykeep.continual.adaptercl import AdapterCL
from waykeep.continual.agem import Agem
from waykeep.continual.esr import Esr
from waykeep.continual.ewc import Ewc
from waykeep.continual.joint import Joint
from waykeep.continual.keep import Keep
from waykeep.continual.l2 import L2
from waykeep.continual.method import Method
from waykeep.continual.perpr import PerpR, PerpRReversed
from waykeep.continual.randr import RandR
from waykeep.plugins import Catalogue

METHODS = Catalogue[type[Method]](
    "method",
    {
        "vanilla": Method,
        "joint": Joint,
        "l2": L2,
        "ewc": Ewc,
        "adaptercl": AdapterCL,
        "agem": Agem,
        "randr": RandR,
        "perpr": PerpR,
        "perpr-rev": PerpRReversed,
        "esr": Esr,
        "keep": Keep,
    },
)
