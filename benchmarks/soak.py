"""Mixed traffic against `vocable serve --model mini`, with its memory as it goes. For Linux.

python -m benchmarks.soak [--requests 2000]
"""

import argparse
import asyncio
import json
from tempfile import TemporaryDirectory

from tests.support import listening
from tests.support.serving import Server
from tests.support.traffic import Traffic

ROUNDS, PLACES, CALLERS = 10, 6, 10


async def soak(server: Server, num_requests: int) -> dict:
    processes = {"server": server.process.pid, "engine": server.engine_ids()[0]}
    memory: dict[str, list[int]] = {name: [] for name in processes}
    async with Traffic(server) as traffic:
        for _ in range(ROUNDS):
            await traffic.send(num_requests // ROUNDS, CALLERS)
            server.wait_until_idle()
            for name, id in processes.items():
                with open(f"/proc/{id}/statm") as pages:
                    memory[name].append(int(pages.read().split()[1]) // 256)
    texts = [text for text, _, _ in traffic.alone]
    waves = [wave.astype("float32") for wave in traffic.alone.values()]
    return {
        "requests": num_requests,
        "outcomes": traffic.outcomes,
        "word_error_rate_of_the_expected_audio": listening.word_error_rate(texts, waves),
        "resident_mib_after_each_tenth": memory,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=2000)
    options = "--dtype", "float32", "--max-requests", PLACES  # in float32 a seed is exact
    num_requests = parser.parse_args().requests
    with TemporaryDirectory() as folder, Server(folder, *options) as server:
        print(json.dumps(asyncio.run(soak(server, num_requests))))


if __name__ == "__main__":
    main()
