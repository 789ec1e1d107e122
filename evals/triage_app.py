"""A plain LangGraph app that passes a shop's messages to its teams. Its prompt does not say what the teams are."""

import os

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI

# With `--model` this model is never called, and so needs no key.
model = ChatOpenAI(model="gpt-6.1-terra", api_key=os.environ.get("OPENAI_API_KEY", "unset"))
app = create_agent(model, system_prompt="Name the team that should get this message. Reply with one word.")
