#!/usr/bin/env python3
"""Draws each job's rate at 32 callers beside its peer's.

chart.py < target/bench.jsonl > docs/images/speed.svg
"""

import json
import sys

LEFT, WIDTH, BAR = 120, 520, 17
COLOURS = ["#1f6f54", "#6fb398", "#9a9a94"]

rows = [row for row in map(json.loads, sys.stdin) if row.get("peer") and row["callers"] == 32]
jobs = list(dict.fromkeys(row["job"] for row in rows))
height = 44 + len(jobs) * (3 * BAR + 18)
print(f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 880 {height}" style="font: 13px sans-serif">')
print('<rect width="100%" height="100%" fill="white"/>')
print('<text x="12" y="22">Calls a second, with 32 callers on two cores. Each job has its own scale.</text>')
for place, job in enumerate(jobs):
    own = [row for row in rows if row["job"] == job]
    peer = own[0]["peer"]
    theirs = own[0]["peer_per_s"]
    top = 40 + place * (3 * BAR + 18)
    bars = [(row["per_s"], f"Paddock, {row['shape']}, {row['per_s'] / theirs:.1f}x") for row in own]
    bars.append((theirs, peer))
    print(f'<text x="12" y="{top + BAR + 12}" font-weight="bold">{job}</text>')
    for line, (rate, label) in enumerate(bars):
        length = max(1, round(WIDTH * rate / max(bars)[0]))
        y = top + line * BAR
        print(f'<rect x="{LEFT}" y="{y}" width="{length}" height="{BAR - 2}" fill="{COLOURS[line]}"/>')
        print(f'<text x="{LEFT + length + 6}" y="{y + 12}">{rate:,.0f} {label}</text>')
print("</svg>")
