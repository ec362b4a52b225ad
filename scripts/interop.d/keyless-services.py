"""A certificate authority and a transparency log that speak enough of Fulcio's and Rekor's APIs for `cosign sign`.

Usage: keyless-services.py PORT. It writes its certificate and its logs' public keys into the current folder.
It believes any token. One with the claim `expired` gets a certificate that ended an hour ago.
As a proxy it refuses everything, and notes each host that was asked for in `asked-hosts`.
"""

import base64
import datetime
import hashlib
import json
import pathlib
import struct
import sys
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat, load_pem_public_key

ISSUER_EXTENSIONS = ("1.3.6.1.4.1.57264.1.1", "1.3.6.1.4.1.57264.1.8")
CERTIFICATE_LOG_EXTENSION = "1.3.6.1.4.1.11129.2.4.2"
AUTHORITY_NAME = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "test authority")])
# As at the public service, the authority has a P-384 key and the logs have P-256 keys.
AUTHORITY_KEY = ec.generate_private_key(ec.SECP384R1())
CERTIFICATE_LOG_KEY = ec.generate_private_key(ec.SECP256R1())
TRANSPARENCY_LOG_KEY = ec.generate_private_key(ec.SECP256R1())


def encode(data):
    return base64.b64encode(data).decode()


def sha256(data):
    return hashlib.sha256(data).digest()


def canonical(value):
    return json.dumps(value, sort_keys=True, separators=(",", ":")).encode()


def public_bytes(key, encoding):
    return key.public_key().public_bytes(encoding, PublicFormat.SubjectPublicKeyInfo)


def key_id(key):
    return sha256(public_bytes(key, Encoding.DER))


def sign(key, data):
    return key.sign(data, ec.ECDSA(hashes.SHA256()))


def with_length(width, data):
    return len(data).to_bytes(width, "big") + data


def der(tag, content):
    return bytes([tag] if len(content) < 128 else [tag, 0x81]) + with_length(1, content)


def extension(identifier, value):
    return x509.UnrecognizedExtension(x509.ObjectIdentifier(identifier), value)


def draft(subject, public_key, start, seconds):
    def date(moment):
        return datetime.datetime.fromtimestamp(moment, datetime.timezone.utc)

    builder = x509.CertificateBuilder().issuer_name(AUTHORITY_NAME).subject_name(subject).public_key(public_key)
    builder = builder.not_valid_before(date(start)).not_valid_after(date(start + seconds))
    return builder.serial_number(x509.random_serial_number())


def issue(builder):
    return builder.sign(AUTHORITY_KEY, hashes.SHA384())


def authority_certificate():
    builder = draft(AUTHORITY_NAME, AUTHORITY_KEY.public_key(), int(time.time()) - 86400, 2 * 86400)
    return issue(builder.add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True))


AUTHORITY = authority_certificate().public_bytes(Encoding.PEM).decode()


def certificate_timestamp(certificate, moment):
    """The certificate log's signed timestamp, laid out as in section 3.2 of RFC 6962."""
    milliseconds = struct.pack(">Q", moment * 1000)
    content = key_id(AUTHORITY_KEY) + with_length(3, certificate.tbs_certificate_bytes)
    signature = sign(CERTIFICATE_LOG_KEY, b"\0\0" + milliseconds + b"\0\1" + content + b"\0\0")
    return b"\0" + key_id(CERTIFICATE_LOG_KEY) + milliseconds + b"\0\0\4\3" + with_length(2, signature)


def certify(token, public_key):
    """A certificate in PEM, for ten minutes."""
    claims = json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
    start = int(time.time()) - (4200 if claims.get("expired") else 5)
    issuer = claims["iss"].encode()
    builder = (
        draft(x509.Name([]), public_key, start, 600)
        .add_extension(x509.ExtendedKeyUsage([x509.ExtendedKeyUsageOID.CODE_SIGNING]), critical=False)
        .add_extension(x509.SubjectAlternativeName([x509.RFC822Name(claims["email"])]), critical=True)
        .add_extension(extension(ISSUER_EXTENSIONS[0], issuer), critical=False)
        .add_extension(extension(ISSUER_EXTENSIONS[1], der(0x0C, issuer)), critical=False)
    )
    timestamps = der(0x04, with_length(2, with_length(2, certificate_timestamp(issue(builder), start))))
    builder = builder.add_extension(extension(CERTIFICATE_LOG_EXTENSION, timestamps), critical=False)
    return issue(builder).public_bytes(Encoding.PEM).decode()


def stored_form(proposal):
    """What the log keeps of a proposed entry. Of an envelope, it keeps only hashes and signatures."""
    if proposal["kind"] != "dsse":
        return proposal
    content = proposal["spec"]["proposedContent"]
    envelope = json.loads(content["envelope"])
    spec = {
        "envelopeHash": {"algorithm": "sha256", "value": sha256(content["envelope"].encode()).hex()},
        "payloadHash": {"algorithm": "sha256", "value": sha256(base64.b64decode(envelope["payload"])).hex()},
        "signatures": [{"signature": envelope["signatures"][0]["sig"], "verifier": content["verifiers"][0]}],
    }
    return {**proposal, "spec": spec}


def log(proposal):
    """Logs an entry as the second of two, and returns it with the log's promise and proof."""
    body = canonical(stored_form(proposal))
    log_id = key_id(TRANSPARENCY_LOG_KEY)
    entry = {"body": encode(body), "integratedTime": int(time.time()), "logID": log_id.hex(), "logIndex": 1}
    first = sha256(b"\0an earlier entry")
    second = sha256(b"\0" + body)
    root = sha256(b"\1" + first + second)
    note = f"127.0.0.1 - 1\n2\n{encode(root)}\n"
    checkpoint = f"{note}\n\N{EM DASH} 127.0.0.1 {encode(log_id[:4] + sign(TRANSPARENCY_LOG_KEY, note.encode()))}\n"
    proof = {"logIndex": 1, "treeSize": 2, "rootHash": root.hex(), "hashes": [first.hex()], "checkpoint": checkpoint}
    promise = encode(sign(TRANSPARENCY_LOG_KEY, canonical(entry)))
    return {second.hex(): {**entry, "verification": {"signedEntryTimestamp": promise, "inclusionProof": proof}}}


class Services(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        token = self.headers.get("Authorization", "")
        if self.path == "/api/v1/log/entries":
            self.reply(201, json.dumps(log(request)))
        elif self.path == "/api/v1/signingCert":
            key = load_pem_public_key(base64.b64decode(request["publicKey"]["content"]))
            self.reply(201, certify(token, key) + AUTHORITY)
        elif self.path == "/api/v2/signingCert":
            key = load_pem_public_key(request["publicKeyRequest"]["publicKey"]["content"].encode())
            chain = {"certificates": [certify(token, key), AUTHORITY]}
            self.reply(200, json.dumps({"signedCertificateEmbeddedSct": {"chain": chain}}))
        else:
            self.send_error(404)

    def do_CONNECT(self):
        with open("asked-hosts", "a") as hosts:
            print(self.path, file=hosts)
        self.send_error(403)

    def reply(self, status, text):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(text.encode())


pathlib.Path("authority.pem").write_text(AUTHORITY)
pathlib.Path("certificate-log.pub").write_bytes(public_bytes(CERTIFICATE_LOG_KEY, Encoding.PEM))
pathlib.Path("transparency-log.pub").write_bytes(public_bytes(TRANSPARENCY_LOG_KEY, Encoding.PEM))
HTTPServer(("127.0.0.1", int(sys.argv[1])), Services).serve_forever()
