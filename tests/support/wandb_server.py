"""A fake W&B server on the loopback interface. It records every request body."""

import gzip
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PROJECT = {"id": "p", "internalId": "p", "name": "vclight", "entity": {"id": "e", "name": "lab"}}


class FakeWandbServer(ThreadingHTTPServer):
    """Each capitalized method handles the GraphQL operation of that name."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), RequestHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.request_bodies = []
        self.files = {}
        self.artifacts = []
        self.used_artifacts = []
        self.configs = {}
        self.history = []
        self.summaries = {}
        self.sweeps = {}
        self.sweep_queues = {}
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def get_environment_variables(self):
        return {"WANDB_BASE_URL": self.url, "WANDB_API_KEY": "k" * 40, "WANDB_MODE": None}

    def handle_operation(self, operation, variables):
        return getattr(self, operation, lambda _: {})(variables)

    def Viewer(self, _):
        return {"viewer": {"id": "u", "entity": "lab", "username": "lab", "teams": {"edges": []}}}

    GetDefaultEntity = Viewer

    def UpsertBucket(self, variables):
        name = variables.get("name") or variables["id"]
        if variables.get("config"):
            self.configs[name] = {key: entry["value"] for key, entry in json.loads(variables["config"]).items()}
        bucket = {"id": name, "name": name, "displayName": name, "project": PROJECT}
        return {"upsertBucket": {"bucket": bucket, "inserted": True}}

    def CreateRunFiles(self, variables):
        files = [{"name": n, "uploadUrl": f"{self.url}/files/{variables['run']}/{n}"} for n in variables["files"]]
        return {"createRunFiles": {"runID": variables["run"], "uploadHeaders": [], "files": files}}

    def ArtifactType(self, _):
        return {"project": None}

    def CreateArtifact(self, variables):
        self.artifacts.append(variables["input"])
        artifact = {"id": str(len(self.artifacts) - 1), "state": "PENDING", "artifactSequence": {}}
        return {"createArtifact": {"artifact": artifact}}

    def CreateArtifactManifest(self, variables):
        artifact_id = variables["artifactID"]
        file = {"id": artifact_id, "uploadUrl": f"{self.url}/manifests/{artifact_id}", "uploadHeaders": []}
        return {"createArtifactManifest": {"artifactManifest": {"id": artifact_id, "file": file}}}

    def CreateArtifactFiles(self, variables):
        nodes = [
            {
                "uploadUrl": f"{self.url}/artifacts/{file['artifactID']}/{file['name']}",
                "artifact": {"id": "0"},
            }
            for file in variables["input"]["artifactFiles"]
        ]
        return {"createArtifactFiles": {"files": {"edges": [{"node": node} for node in nodes]}}}

    def CommitArtifact(self, variables):
        return {"commitArtifact": {"artifact": {"id": variables["artifactID"], "digest": ""}}}

    def UseArtifact(self, variables):
        artifact_id = variables.get("input", variables)["artifactID"]
        self.used_artifacts.append(self.artifacts[int(artifact_id)]["artifactCollectionName"])
        return {"useArtifact": {"artifact": {"id": artifact_id}}}

    def ArtifactByID(self, variables):
        stored = self.artifacts[int(variables["id"])]
        sequence = {
            "__typename": "ArtifactSequence",
            "name": stored["artifactCollectionName"],
            "project": PROJECT,
        }
        artifact = dict.fromkeys(["description", "historyStep", "updatedAt"]) | {
            "__typename": "Artifact",
            "id": variables["id"],
            "artifactSequence": sequence,
            "versionIndex": 0,
            "artifactType": {"name": stored["artifactTypeName"]},
            "metadata": stored.get("metadata"),
            "ttlDurationSeconds": -2,
            "ttlIsInherited": False,
            "tags": [],
            "aliases": [],
            "state": "COMMITTED",
            "size": 1,
            "digest": stored["digest"],
            "digestAlgorithm": "MANIFEST_MD5",
            "commitHash": "c",
            "fileCount": 1,
            "createdAt": "2020-01-01T00:00:00",
        }
        return {"artifact": artifact}

    def ArtifactMembershipByName(self, variables):
        names = [artifact["artifactCollectionName"] for artifact in self.artifacts]
        if (name := variables["name"].partition(":")[0]) not in names:
            return {"project": {"artifactCollectionMembership": None}}
        artifact = self.ArtifactByID({"id": str(names.index(name))})["artifact"]
        membership = {"id": "m", "versionIndex": 0, "createdAt": artifact["createdAt"], "aliases": []}
        membership |= {"artifactCollection": artifact["artifactSequence"], "artifact": artifact}
        return {"project": {"artifactCollectionMembership": membership}}

    def FetchArtifactManifest(self, variables):
        return {"artifact": {"currentManifest": {"file": {"directUrl": f"{self.url}/manifests/{variables['id']}"}}}}

    def GetArtifactMembershipFileUrls(self, variables):
        artifact_id = [artifact["artifactCollectionName"] for artifact in self.artifacts].index(variables["collection"])
        names = json.loads(self.files[f"/manifests/{artifact_id}"])["contents"]
        edges = [{"node": {"name": name, "directUrl": f"{self.url}/artifacts/{artifact_id}/{name}"}} for name in names]
        files = {"pageInfo": {"endCursor": None, "hasNextPage": False}, "edges": edges}
        return {
            "project": {
                "artifactCollection": {"__typename": "ArtifactSequence", "artifactMembership": {"files": files}}
            }
        }

    def UpsertSweep(self, variables):
        name = f"sweep{len(self.sweeps)}"
        self.sweeps[name] = variables["config"]
        return {"upsertSweep": {"sweep": {"name": name, "project": PROJECT}, "configValidationWarnings": []}}

    def SweepWithRuns(self, variables):
        name = variables["sweep"]
        return {"project": {"sweep": {"id": name, "name": name, "config": self.sweeps[name], "runs": {"edges": []}}}}

    def CreateAgent(self, variables):
        return {"createAgent": {"agent": {"id": variables["sweep"]}}}

    def Heartbeat(self, variables):
        """Give an idle agent the next parameter values in its sweep's queue."""
        queue = self.sweep_queues[variables["id"]]
        commands = []
        if queue and not json.loads(variables["runState"]):
            arguments = {key: {"value": value} for key, value in queue.pop().items()}
            commands = [
                {"type": "run", "run_id": f"{variables['id']}run{len(queue)}", "args": arguments, "program": ""}
            ]
        return {"agentHeartbeat": {"agent": {"id": variables["id"]}, "commands": json.dumps(commands)}}


class RequestHandler(BaseHTTPRequestHandler):
    def read_body(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = gzip.decompress(body) if self.headers.get("Content-Encoding") == "gzip" else body
        self.server.request_bodies.append(body)
        return body

    def send_reply(self, body):
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_PUT(self):
        self.server.files[self.path] = self.read_body()
        self.send_reply(b"")

    def do_GET(self):
        self.send_reply(self.server.files[self.path])

    def do_POST(self):
        request = (
            json.loads(self.read_body()) if self.path.endswith(("graphql", "file_stream")) else self.read_body() and {}
        )
        if "query" in request:
            operation = re.search(r"(?:query|mutation)\s+(\w+)", request["query"])[1]
            self.send_reply(
                json.dumps({"data": self.server.handle_operation(operation, request.get("variables") or {})}).encode()
            )
        else:
            files = (request or {}).get("files", {})
            self.server.history += map(json.loads, files.get("wandb-history.jsonl", {}).get("content", []))
            for summary in files.get("wandb-summary.json", {}).get("content", []):
                self.server.summaries[self.path.split("/")[-2]] = json.loads(summary)
            self.send_reply(b"{}")

    def log_message(self, *_):
        pass
