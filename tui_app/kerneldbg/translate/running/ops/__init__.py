"""The translations, by dialect. Importing this imports every module here, to register its ops."""

import importlib
import pkgutil

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
