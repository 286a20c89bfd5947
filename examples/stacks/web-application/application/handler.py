import base64
import json
import os
import time
from typing import Any

import boto3

table = boto3.resource("dynamodb").Table(os.environ["TABLE"])


def answer(event: dict[str, Any], _context: object) -> str:
    """Stores a message that is posted, and returns up to 100 as JSON."""
    if event["requestContext"]["http"]["method"] == "POST" and (body := event.get("body")):
        text = base64.b64decode(body).decode(errors="replace") if event["isBase64Encoded"] else body
        table.put_item(Item={"id": str(time.time_ns()), "text": text[:200]})
    messages = sorted(table.scan(Limit=100)["Items"], key=lambda message: message["id"])
    return json.dumps([message["text"] for message in messages])
