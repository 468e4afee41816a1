// The address after # picks the page: a result's review, or the start page.

import { el, replaceChildren, showMessage, withErrorAlert } from "./dom.js";
import { createHomePage } from "./home.js";
import { watchJobs } from "./jobs.js";
import { createReviewPage } from "./review.js";

const main = document.querySelector("main");
let pageController = new AbortController();

const showPage = withErrorAlert(async () => {
  pageController.abort();
  const { signal } = (pageController = new AbortController());
  const result = new URLSearchParams(location.hash.slice(1)).get("result");
  showMessage("");
  replaceChildren(main, el("p", { class: "note" }, "Opening…"));
  try {
    const page = await (result === null ? createHomePage(signal) : createReviewPage(result, signal));
    if (!signal.aborted) replaceChildren(main, page).querySelector("h1").focus({ preventScroll: true });
  } catch (error) {
    replaceChildren(main, el("a", { href: "#" }, "Back to the start"));
    throw error;
  }
});

addEventListener("hashchange", showPage);
// A file dropped beside the target must not replace the page.
for (const name of ["dragover", "drop"]) addEventListener(name, (event) => event.preventDefault());
showPage();
watchJobs();
