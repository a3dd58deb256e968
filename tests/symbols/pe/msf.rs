//! Takes a PDB apart into its streams and puts it together again, to make variants of a fixture.

pub const INFO: usize = 1;
pub const DBI: usize = 3;

pub fn get(bytes: &[u8], at: usize) -> usize {
    u32::from_le_bytes(bytes[at..at + 4].try_into().unwrap()) as usize
}

pub fn put(bytes: &mut [u8], at: usize, values: &[usize]) {
    bytes[at..][..values.len() * 4].copy_from_slice(&words(values));
}

pub fn words(values: &[usize]) -> Vec<u8> {
    values.iter().flat_map(|&value| (value as u32).to_le_bytes()).collect()
}

pub fn position(bytes: &[u8], part: &[u8]) -> usize {
    bytes.windows(part.len()).position(|window| window == part).unwrap()
}

/// The number of the first module's stream.
pub fn module_stream(streams: &[Vec<u8>]) -> usize {
    get(&streams[DBI], 64 + 34) & 0xffff
}

/// Only for a file whose directory is in one block.
pub fn split(file: &[u8]) -> Vec<Vec<u8>> {
    let block = |number: usize| &file[number * get(file, 32)..][..get(file, 32)];
    let directory = block(get(block(get(file, 52)), 0));
    let mut blocks = (1 + get(directory, 0)..).map(|word| block(get(directory, word * 4)));
    let stream = |number: usize| {
        let len = get(directory, 4 + number * 4);
        blocks.by_ref().take(len.div_ceil(get(file, 32))).flatten().copied().take(len).collect()
    };
    (0..get(directory, 0)).map(stream).collect()
}

/// Each stream's blocks go backwards, so that no two are in one piece.
pub fn join(streams: &[Vec<u8>], block_len: usize) -> Vec<u8> {
    let mut file = b"Microsoft C/C++ MSF 7.00\r\n\x1aDS\0\0\0".to_vec();
    file.resize(3 * block_len, 0);
    let mut append = |bytes: &[u8]| {
        let first = file.len() / block_len;
        for piece in bytes.chunks(block_len).rev() {
            file.extend(piece);
            file.resize(file.len().next_multiple_of(block_len), 0);
        }
        words(&(first..file.len() / block_len).rev().collect::<Vec<_>>())
    };
    let mut directory = words(&[streams.len()].into_iter().chain(streams.iter().map(Vec::len)).collect::<Vec<_>>());
    streams.iter().for_each(|stream| directory.extend(append(stream)));
    let list = append(&directory);
    let root = get(&append(&list), 0);
    let header = [block_len, 1, file.len() / block_len, directory.len(), 0, root];
    put(&mut file, 32, &header);
    file
}
