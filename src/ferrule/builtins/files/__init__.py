"""`file_manager`: read, write, edit, list, find and search files."""

from ferrule.builtins.files.toolset import FileManager as FileManager
