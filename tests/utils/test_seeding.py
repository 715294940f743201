from vclight.utils.seeding import SeedStream, derive_seed


def test_consecutive_seeds_share_no_stream():
    seeds = {
        derive_seed(derive_seed(seed, stream), env_index)
        for seed in range(10)
        for stream in SeedStream
        for env_index in range(32)
    }
    assert len(seeds) == 10 * len(SeedStream) * 32
