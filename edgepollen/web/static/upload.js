// Forms that may hold a file, or choose several stations. A file goes ahead, in pieces.
const PIECE_BYTES = 190000;

async function upload(file) {
  const token = crypto.getRandomValues(new Uint32Array(2)).join("");
  for (let at = 0; at === 0 || at < file.size; at += PIECE_BYTES) {
    tell(`Uploading, ${Math.round((100 * at) / (file.size || 1))}%…`);
    await fetched(`/upload/${token}/${at}`, {
      method: "POST",
      headers: { "Content-Type": "application/octet-stream", "X-Edgepollen": "1" },
      body: file.slice(at, at + PIECE_BYTES),
    });
  }
  return token;
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (!form.dataset.send) return;
  event.preventDefault();
  if (form.dataset.confirm && !confirm(form.dataset.confirm)) return;
  const { file, ...body } = Object.fromEntries(new FormData(form));
  body.stations = all("#stations :checked").map((box) => box.value);
  try {
    if (file) Object.assign(body, { upload: await upload(file), name: file.name });
    post(form.dataset.send, body, () => refresh(form));
  } catch (error) {
    tell(error.message, true);
  }
});
