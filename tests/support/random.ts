/** Random choices that are the same for the same `seeds`. */
export function seededRandom(...seeds) {
  let state = 0;
  const word = () => {
    let x = state = state + 0x9e3779b9 | 0;
    x = Math.imul(x ^ x >>> 16, 0x21f0aaad);
    x = Math.imul(x ^ x >>> 15, 0x735a2d97);
    return (x ^ x >>> 15) >>> 0;
  };
  for (const seed of seeds) state = word() ^ seed;
  const below = (limit) => Math.floor(word() / 2 ** 32 * limit);
  return { below, oneIn: (odds) => below(odds) === 0, pick: (list) => list[below(list.length)] };
}
