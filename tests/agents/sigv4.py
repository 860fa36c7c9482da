"""Prints the Authorization header that botocore gives a request to Bedrock.

The argument is a JSON file that has the request as a server received it, the region, the keys and the
headers to sign. The time is that of the request's own X-Amz-Date.
"""

import hashlib
import json
import sys
from pathlib import Path

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

given = json.loads(Path(sys.argv[1]).read_bytes())
headers = given["signed_headers"]
body = given["body"].encode()
# botocore would take this header's word for the body.
if "x-amz-content-sha256" in headers:
    headers["x-amz-content-sha256"] = hashlib.sha256(body).hexdigest()

request = AWSRequest(given["method"], f"http://{headers['host']}{given['path']}", headers, body)
request.context["timestamp"] = headers["x-amz-date"]
credentials = Credentials(given["access_key_id"], given["secret_access_key"])
signer = SigV4Auth(credentials, "bedrock", given["region"])

string_to_sign = signer.string_to_sign(request, signer.canonical_request(request))
fields = [
    f"Credential={signer.scope(request)}",
    f"SignedHeaders={signer.signed_headers(signer.headers_to_sign(request))}",
    f"Signature={signer.signature(string_to_sign, request)}",
]
print("AWS4-HMAC-SHA256", ", ".join(fields))
