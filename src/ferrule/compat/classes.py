"""Find the classes that a loaded file defines itself."""

from types import ModuleType


def classes_in(module: ModuleType) -> list[type]:
    # Not isinstance, which would wake a lazy proxy by asking for its __class__.
    classes = {id(value): value for value in vars(module).values() if issubclass(type(value), type)}
    return [cls for cls in classes.values() if cls.__module__ == module.__name__]
