"""A Jarvis platform that saves what it has heard, and answers with all of it."""

import json
from pathlib import Path

from jarvis.jarvis_platform.base import BasePlatform


class Diary(BasePlatform):
    def __init__(self):
        super().__init__()
        self.heard = []

    @classmethod
    def platform_name(cls):
        return "diary"

    def name(self):
        return "diary"

    def get_model_list(self):
        return []

    def set_model_name(self, model_name):
        pass

    def set_system_prompt(self, message):
        pass

    def delete_chat(self):
        return True

    def chat(self, message):
        self.heard.append(message)
        yield " | ".join(self.heard)

    def save(self, file_path):
        Path(file_path).write_text(json.dumps(self.heard), encoding="utf-8")
        return True

    def restore(self, file_path):
        self.heard = json.loads(Path(file_path).read_text(encoding="utf-8"))
        return True
