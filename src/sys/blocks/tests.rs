use super::*;

/// Fills an allocation for a `T`, frees it, and returns where it was.
fn cycle<T>(spares: &SpareBlocks) -> usize {
    let memory = spares.allocate::<T>();
    assert!(memory.is_aligned());
    // SAFETY: it is an allocation for a `T`, and is not used after the call that frees it.
    unsafe {
        memory.write_bytes(0xff, 1);
        free(memory.cast(), Layout::new::<T>(), Some(spares));
    }
    memory.addr().get()
}

#[test]
fn small_values_share_a_block_and_large_or_strictly_aligned_ones_get_none() {
    #[repr(align(64))]
    struct Aligned(#[expect(dead_code)] u8);

    let spares = SpareBlocks::default();
    let block = cycle::<u8>(&spares);
    assert_eq!([cycle::<[u8; 120]>(&spares), cycle::<u64>(&spares)], [block; 2]);
    assert!(![cycle::<[u8; 121]>(&spares), cycle::<Aligned>(&spares)].contains(&block));
    assert_eq!((spares.len(), spares.free_some() == Progress::Done, spares.len()), (1, true, 0));
}
