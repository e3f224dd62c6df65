"""Who sent a prompt or a command."""

PERSON = "person"
PROGRAM = "program"  # A headless run or an SDK host: whoever ran it, but perhaps a stranger's text.
MODEL = "model"
OTHER = "other"  # The app itself, another plugin, or a kind that we do not know.
PROMPTERS = (PERSON, PROGRAM)  # Their prompts start a step.
