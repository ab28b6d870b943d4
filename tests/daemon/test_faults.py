from faults import AS_WITH_MANY_STREAMS, Ordeal


def test_no_fault_loses_or_repeats_a_record(broker, tmp_path):
    with Ordeal(tmp_path, broker, session_timeout=3, patch=AS_WITH_MANY_STREAMS) as ordeal:
        ordeal.kill_daemon()
        ordeal.kill_daemon_in_transaction()
        ordeal.kill_broker()
        ordeal.join()
        ordeal.freeze()
        ordeal.leave()
