"""Langchain-Chatchat: `@regist_tool` functions and settings."""
