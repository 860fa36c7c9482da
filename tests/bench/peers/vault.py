"""Vault on raft storage with a file audit device, reading a KV v2 secret for tokens that may do only that."""

import secrets

from peer import Case, Peer, compact, directory, free_ports, installed, request, running

TOKENS = 1000
SECRET = "secret/data/bench"


def unseal(peer: Peer) -> str:
    keys = peer.call("PUT", "/v1/sys/init", {"secret_shares": 1, "secret_threshold": 1})
    peer.call("PUT", "/v1/sys/unseal", {"key": keys["keys"][0]})
    peer.wait_until("it is the leader", lambda: peer.call("GET", "/v1/sys/health"))
    return str(keys["root_token"])


def seed(peer: Peer, root: str) -> list[Case]:
    data = {"value": secrets.token_hex(16)}
    peer.call("POST", "/v1/sys/mounts/secret", {"type": "kv", "options": {"version": "2"}}, root)
    peer.wait_until("the mount is ready", lambda: peer.call("POST", f"/v1/{SECRET}", {"data": data}, root))
    policy = compact({"path": {SECRET: {"capabilities": ["read"]}}})
    peer.call("PUT", "/v1/sys/policies/acl/reader", {"policy": policy}, root)
    scope = {"policies": ["reader"], "no_default_policy": True, "ttl": "24h"}
    made = [peer.call("POST", "/v1/auth/token/create", scope, root) for _ in range(TOKENS)]
    return [[request("GET", f"/v1/{SECRET}", data["value"], token=t["auth"]["client_token"])] for t in made]


def main() -> None:
    vault, [port, cluster_port] = installed("VAULT"), free_ports(2)
    with directory() as home:
        (home / "raft").mkdir()
        address, cluster = f"127.0.0.1:{port}", f"127.0.0.1:{cluster_port}"
        config = {
            # The multiplier shortens the wait for the first election.
            "storage": {"raft": {"path": str(home / "raft"), "node_id": "a", "performance_multiplier": "1"}},
            "listener": {"tcp": {"address": address, "cluster_address": cluster, "tls_disable": True}},
            "api_addr": f"http://{address}",
            "cluster_addr": f"https://{cluster}",
            "disable_mlock": True,
            "log_level": "error",
        }
        (home / "config.json").write_text(compact(config))
        command = [vault, "server", "-config=config.json"]
        with running(home, port, command, {"CHECKPOINT_DISABLE": "1"}) as peer:
            root = unseal(peer)
            cases = seed(peer, root)
            audit = {"type": "file", "options": {"file_path": str(home / "audit.log")}}
            peer.call("PUT", "/v1/sys/audit/file", audit, root)
            peer.serve(f"Vault {peer.call('GET', '/v1/sys/health')['version']}", {"secret_fetch": cases})


if __name__ == "__main__":
    main()
